import os

# Everything stays on loopback.
os.environ.update(GLOO_SOCKET_IFNAME="lo", MUSTER_BIND_ADDRESS="127.0.0.1", OMP_NUM_THREADS="1")
