"""Users who are no ServiceAccounts. The administrator's token impersonates them."""

import secrets
from contextlib import contextmanager

from muster.sandbox.api import Api

# The role `edit` is made of these by a controller, which does not run here.
EDIT = ("system:aggregate-to-edit", "system:aggregate-to-view", "muster-edit", "muster-view")


class Person(Api):
    def __init__(self, plane, name):
        super().__init__(plane.server, plane.authority, plane.api._token)
        send = self._pool.urlopen

        def impersonating(method, path, body, headers, **options):
            return send(
                method, path, body, headers | {"Impersonate-User": name.encode()}, **options
            )

        self._pool.urlopen = impersonating


@contextmanager
def grant(api, user, *roles):
    """In the namespace `default`. With no roles given, `edit`."""
    bindings = {f"test-{secrets.token_hex(4)}": role for role in roles or EDIT}
    for name, role in bindings.items():
        subjects, reference = (
            [{"kind": "User", "name": user}],
            {"kind": "ClusterRole", "name": role},
        )
        metadata = {"name": name}
        api.create(
            {
                "kind": "RoleBinding",
                "metadata": metadata,
                "roleRef": reference,
                "subjects": subjects,
            }
        )
    try:
        yield
    finally:
        for name in bindings:
            api.delete("RoleBinding", name)
