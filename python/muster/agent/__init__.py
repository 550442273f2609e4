"""`muster agent`: measures one node, and keeps its batch pods out of its services' way.

`policy` decides, with no I/O and no clock. `node` reads and writes the node's files, and needs no
API server. The modules beside them follow the API server and report to it.
"""
