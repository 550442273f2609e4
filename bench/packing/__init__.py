"""Measures how full the engine packs Alibaba's openb trace, by the protocol of its paper."""
