from evaldsl.functions import FUNCTIONS


def call(name, *values):
    """Call a row function as the compiler does, with the defaults filled in."""
    function = FUNCTIONS[name]
    return function.call(*values, *(parameter.default for parameter in function.signature.parameters[len(values) :]))
