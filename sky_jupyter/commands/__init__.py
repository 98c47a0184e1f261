"""One table of commands, behind both `%sky` and `jupyter sky`.

To add a command, declare it in `verbs/` and list it in `table.py`. Parsing, help, completion and
both front ends follow from the declaration. Every command pays for what `verbs/` imports, so
anything heavy (the client, `spec`) is imported by the function that uses it.
"""
