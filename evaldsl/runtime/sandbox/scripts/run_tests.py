"""Runs solution.py and then tests.py, with the same names in both, and prints how that ended.

Standard input has a mark, the line of the tests' last statement, a limit on memory, and the tests that are still to be
called. Each line that starts with the mark says "started", "passed", "failed" or "broken", and perhaps why.
"""

import os
import resource
import sys

_CODE = "solution.py"
_TESTS = "tests.py"
_FUTURE = "\nfrom __future__ import annotations\n"
_LAZY_ANNOTATIONS = 0x1000000  # the compiler's flag for that import


class Failed(Exception):
    pass


class NothingRan(Exception):
    pass


def main() -> None:
    mark, last_statement, megabytes, *uncalled = sys.stdin.read().split()
    own_output = os.dup(1)
    own_process = os.getpid()

    def say(status: str, reason: str = "") -> None:
        if os.getpid() == own_process:
            os.write(own_output, f"\n{mark} {status} {' '.join(reason[:2000].split())}\n".encode(errors="replace"))

    say("started")
    # The watch from outside is too slow for one huge allocation. This counts what threads reserve, so it is higher.
    most = (2 * int(megabytes) + 1024) * 2**20
    if resource.getrlimit(resource.RLIMIT_DATA)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    try:
        run_all(int(last_statement), uncalled)
        say("passed")
    except BaseException as error:
        say(*outcome_of(error))
    os._exit(0)  # without waiting for the code's threads


def run_all(last_statement: int, uncalled: list[str]) -> None:
    module = type(sys)("solution")
    module.__file__ = os.path.abspath(_CODE)
    sys.modules["solution"] = module
    sys.modules["runner"] = sys.modules["__main__"]  # which keeps this module's names alive
    sys.modules["__main__"] = module
    sys.argv[:] = [_TESTS]
    names = vars(module)
    # After a prompt has been put before the code, this import is no longer the first statement.
    code = source_of(_CODE)
    flags = _LAZY_ANNOTATIONS if _FUTURE in code else 0
    exec(compile(code.replace(_FUTURE, "\n\n"), _CODE, "exec", flags), names)

    names["__name__"] = "__main__"
    tests = source_of(_TESTS)
    for runner, sign in (("unittest", "unittest"), ("pytest", "pytest.main")):
        if uncalled and sign in tests:  # its `main` would exit, or not raise on a failure
            vars(__import__(runner))["main"] = lambda *_, **__: None
    try:
        exec(compile(tests, _TESTS, "exec"), names)
    except SystemExit as error:
        places = places_of(error)
        if error.code or places[-1][0] != _TESTS or places[0][1] < last_statement:
            raise
    if uncalled and not sum(run_test(names[name]) for name in uncalled if name in names):
        raise NothingRan


def source_of(file: str) -> str:
    with open(file, encoding="utf-8-sig") as stream:
        return stream.read()


def run_test(test: object) -> int:
    """Run a test function or class, and return how many tests that was."""
    if not isinstance(test, type):
        call(test)
        return 1
    import unittest

    if issubclass(test, unittest.TestCase):
        return run_test_case(test)
    methods = [name for name in dir(test) if name.startswith("test")]
    for name in methods:
        instance = test()
        if setup := getattr(instance, "setup_method", None):
            if setup.__code__.co_argcount > 1:
                setup(getattr(instance, name))
            else:
                setup()
        call(getattr(instance, name))
    return len(methods)


def call(test: object) -> None:
    assert callable(test)
    result = test()
    if hasattr(result, "__await__"):
        import asyncio

        asyncio.run(result)
    elif result is False:
        raise Failed(f"`{getattr(test, '__name__', 'a test')}` returned False")


def run_test_case(case: type) -> int:
    import unittest

    errors: list[BaseException] = []

    def keep(*arguments: object) -> None:
        details = arguments[-1]
        if isinstance(details, tuple):
            errors.append(details[1])

    def skip(test: unittest.TestCase, reason: str) -> None:
        result.skipped.append((test, reason))
        error = sys.exc_info()[1]
        if error and any(file == _CODE for file, _ in places_of(error)):  # only the tests may skip
            errors.append(error)

    result = unittest.TestResult()
    vars(result).update(addError=keep, addFailure=keep, addSubTest=keep, addSkip=skip)
    unittest.defaultTestLoader.loadTestsFromTestCase(case).run(result)
    if errors:
        raise errors[0]
    if not result.wasSuccessful():
        raise Failed("a test passed that was expected to fail")
    return result.testsRun - len(result.skipped)


def places_of(error: BaseException) -> list[tuple[str, int]]:
    """Return the file and the line of each call in the code or the tests that an exception passed through."""
    places = []
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_code.co_filename in (_CODE, _TESTS):
            places.append((traceback.tb_frame.f_code.co_filename, traceback.tb_lineno))
        traceback = traceback.tb_next
    if isinstance(error, SyntaxError) and error.filename == _CODE:
        places.append((_CODE, error.lineno or 1))
    return places


def outcome_of(error: BaseException) -> tuple[str, str]:
    if isinstance(error, Failed):
        return "failed", str(error)
    if isinstance(error, NothingRan):
        return "broken", "every test was skipped"
    places = places_of(error)
    reason = type(error).__name__
    if isinstance(error, SystemExit):
        reason = "it exited before the tests had ended"
    elif isinstance(error, MemoryError):
        reason = "it ran out of memory"
    elif message := str(getattr(error, "msg", None) or error):
        reason += f": {message[:300]}"
    for file, noun in ((_CODE, "code"), (_TESTS, "tests")):
        numbers = [number for name, number in places if name == file]
        if numbers and os.path.exists(file):
            line = "".join(source_of(file).split("\n")[numbers[-1] - 1 : numbers[-1]])
            reason += f", at line {numbers[-1]} of the {noun}: `{line.strip()[:200]}`"
    if isinstance(error, ModuleNotFoundError) and all(file == _TESTS for file, _ in places):
        return "broken", f"{reason}; the code itself is the module `solution`"
    if isinstance(error, SyntaxError) and os.path.exists(_CODE) and "```" in source_of(_CODE):
        reason += "; `code(output)` takes the code out of a reply"
    return "failed", reason


if __name__ == "__main__":
    main()
