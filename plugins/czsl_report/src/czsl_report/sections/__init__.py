"""The sections of every report, registered as any plugin's are."""
