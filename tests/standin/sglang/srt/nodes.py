"""A server on several machines. It starts once all have met, and a leader that has lost one hangs, as SGLang's does."""

import select
import socket
import time


def meet(args):
    """The leader's connection to each other node, or another node's to the leader."""
    if args.nnodes == 1:
        return []
    host, _, port = args.dist_init_addr.rpartition(":")
    if args.node_rank == 0:
        with socket.create_server(("", int(port))) as listener:
            return [listener.accept()[0] for _ in range(args.nnodes - 1)]
    while True:
        try:
            return [socket.create_connection((host, int(port)))]
        except OSError:
            time.sleep(0.1)


def hang_if_one_is_lost(connections):
    if connections and select.select(connections, [], [], 0)[0]:
        time.sleep(3600)
