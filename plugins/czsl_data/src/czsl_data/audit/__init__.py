"""Finding wrong labels: `czsl audit`, its sheet and its report section."""
