"""The program that matches a pattern for `grep`.

Compiling or matching a regular expression can take any time, and a thread cannot be stopped. So this file runs as a
process of its own. It imports only the standard library, to start quickly, and it opens no file.

Each message is a line of JSON. The first request is `[pattern, ignore_case, seconds]`, answered by the pattern's
error or null. Each later request is a text, answered by `[line number, index of the match]` for each matching line.
"""

import json
import re
import signal
import sys


def _answer(message: object) -> None:
    print(json.dumps(message), flush=True)


def _serve() -> None:
    pattern, ignore_case, seconds = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)  # ends this process, even if its parent has died
    try:
        compiled = re.compile(pattern, re.IGNORECASE if ignore_case else re.NOFLAG)
    except Exception as error:  # re.error, OverflowError, RecursionError, or a warning about `[[:alpha:]]`
        _answer(str(error))
        return
    _answer(None)
    for request in sys.stdin:
        matches = []
        for number, line in enumerate(json.loads(request).split("\n"), start=1):
            if match := compiled.search(line):
                matches.append((number, match.start()))
        _answer(matches)


if __name__ == "__main__":
    _serve()
