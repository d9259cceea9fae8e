"""The files of Word, Excel and PowerPoint."""
