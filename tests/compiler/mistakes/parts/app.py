def answer(question):
    return question


def lookup(query):
    return query
