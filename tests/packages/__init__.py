"""Popular packages and programs, compared in and out of a jail by `make test-packages`.

A use is a function whose source is sent to a kernel, so it imports what it needs itself. It
returns what JSON can hold, and gives the same result each time and on any number of threads.
"""
