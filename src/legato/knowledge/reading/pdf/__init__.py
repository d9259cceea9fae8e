"""PDF files. PDFium gives the characters of a page, and these modules mend what it gets wrong."""
