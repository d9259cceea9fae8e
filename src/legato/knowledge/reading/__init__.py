"""From a file to its text, as a person sees it.

`processes` is the way in. It hands a file to a child process, in which `kinds` picks the reader. Each reader, with its
libraries, is imported when the first such file is read.
"""

REVISION = 2
"""Raise this when the readers give another text for the same file. `sync` then reads the stored files again."""
