"""`refundnet agent serve`: an unattended agent beside a program in any language, with JSON and webhooks."""
