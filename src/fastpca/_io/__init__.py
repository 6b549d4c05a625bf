"""Archives and the file format. Plain state goes in, and plain state comes out."""
