"""GPU-hours. The engine's meter counts them; this stores them by day, and adds them up."""
