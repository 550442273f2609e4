"""The former name of `muster.objects.quantities`."""

from muster.objects.quantities import quantity as quantity
