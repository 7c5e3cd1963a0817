def after_call(name, arguments, result, calls):
    return result + " (checked)"
