"""The two ways in which a command fails: it cannot be carried out, or it is wrongly put."""


class Unanswerable(Exception):
    """No answer can be had. The message is written for the user."""


class BadQuestion(Exception):
    """The message is written for the user. `document` indexes the objects of a what-if."""

    def __init__(self, message: str, document: int | None = None) -> None:
        super().__init__(message)
        self.document = document
