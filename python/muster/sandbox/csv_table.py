"""The former home of `muster.inputs.InputError`."""

from muster.inputs import InputError as InputError
