"""What the synthetic file reveals of respondents."""
