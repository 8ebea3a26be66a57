"""The JSON shapes of payments, payouts and the next-action gate."""
