"""Moving sessions from herdctl, and back."""
