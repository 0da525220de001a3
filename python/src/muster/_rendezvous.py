"""How the ranks of a group find each other: at MUSTER_RENDEZVOUS if it is set, and else through PyTorch's store."""

import os
import secrets
import socket
from collections.abc import Iterator
from typing import Any, NoReturn
from urllib.parse import parse_qs, urlparse

import torch.distributed as dist
from torch.distributed.rendezvous import _rendezvous_handlers

from muster._errors import RendezvousError
from muster._jvm import is_encrypted


class _NoStore(dist.Store):
    """Stands in for the store of `env://`, whose port is the launcher's, and which a replacement could not rejoin."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RendezvousError(
            "There is no c10d store, because the ranks meet at MUSTER_RENDEZVOUS. To use another backend beside"
            " Muster, start the job with torchrun, or give init_process_group a store or an init_method."
        )

    set = get = add = compare_set = delete_key = num_keys = wait = check = _refuse


# PyTorch keeps only the C++ half of a store alive.
_NO_STORE = _NoStore()
_NO_STORE_NOR_RANK = _NoStore()

_torch_env_handler = _rendezvous_handlers["env"]


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def env_handler(url: str, **kwargs: Any) -> Iterator[tuple[dist.Store, int, int]]:
    """Takes the place of PyTorch's handler of `env://`, and does what that does unless MUSTER_RENDEZVOUS is set."""
    if not _variable("MUSTER_RENDEZVOUS") or _variable("TORCHELASTIC_USE_AGENT_STORE") == "True":
        yield from _torch_env_handler(url, **kwargs)
        return
    query = parse_qs(urlparse(url).query)
    rank, size = (query.get(name, [_variable(name.upper())])[0] for name in ("rank", "world_size"))
    if rank.isdecimal() and size.isdecimal():
        yield _NO_STORE, int(rank), int(size)
    else:  # A joiner is given its rank when it joins. For any other process, Java says what is missing.
        yield _NO_STORE_NOR_RANK, 0, 1


def install() -> None:
    _rendezvous_handlers["env"] = env_handler


def variables(store: dist.Store, rank: int, size: int, is_default_group: bool) -> dict[str, str]:
    """Returns the environment that the options of a root group are read from."""
    base = store
    while isinstance(base, dist.PrefixStore):
        base = base.underlying_store
    result = dict(os.environ)
    if base is not _NO_STORE_NOR_RANK:
        result.update(RANK=str(rank), WORLD_SIZE=str(size))
    if is_default_group and _variable("MUSTER_RENDEZVOUS"):
        return result
    if isinstance(base, dist.TCPStore):
        # Groups that share a server differ in the prefixes of their stores, and so get different keys.
        key = _agree(store, "muster/key", secrets.token_hex(8))
        result["MUSTER_RENDEZVOUS"] = f"torch://{_address(base.host, base.port)}/{key}"
    else:
        own = rank == 0 and _agree(store, "muster/address", _free_address())
        result["MUSTER_RENDEZVOUS"] = f"tcp://{own or store.get('muster/address').decode()}"
    if not _variable("MUSTER_SECRET"):
        if is_encrypted():
            raise RendezvousError(
                "MUSTER_ENCRYPT needs a secret that has not crossed the network. Give every process the same"
                " MUSTER_SECRET (`openssl rand -hex 16` makes one)."
            )
        result["MUSTER_SECRET"] = _agree(store, "muster/secret", secrets.token_hex(32))
    return result


def _agree(store: dist.Store, key: str, proposal: str) -> str:
    return bytes(store.compare_set(key, "", proposal)).decode()


def _free_address() -> str:
    host = _variable("MUSTER_BIND_ADDRESS") or socket.gethostname()
    try:
        family, _, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address, family=family) as server:
            return _address(*server.getsockname()[:2])
    except OSError as error:
        raise RendezvousError(
            f"Cannot listen on {host}: {error}. Set MUSTER_BIND_ADDRESS to an address of this host."
        ) from None


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
