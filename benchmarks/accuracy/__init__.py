"""Hard cases for every function, judged by mpmath: right, refused or silently wrong."""
