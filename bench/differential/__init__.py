"""Asks Muster and the real kube-scheduler whether a random pod may go on a node, and compares."""
