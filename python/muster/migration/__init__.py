"""`muster migrate`: gathers other schedulers' objects, and shows what they come to in Muster.

The translation itself is the engine's, the same one that runs under `takeOver`.
"""
