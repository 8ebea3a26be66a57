"""The MCP server: tools with which a language model acts as one agent, within its owner's limits."""
