"""The tensor store. Each test has a process of its own, so that this one starts no JVM."""

import asyncio
import threading

import pytest
import torch
from ranks import PROGRAMS, muster, spawn

from muster import MusterError, StoreFullError
from muster._tensors import _DTYPE_NAMES
from muster.store import TensorStore


def with_a_client(_, body):
    with TensorStore.embedded(64 << 20) as node, TensorStore.connect(node.addresses) as store:
        body(store)
    with pytest.raises(MusterError, match="closed"):
        store.get("key")


def values(store):
    assert store.put("a/é", bytes(range(256))) and not store.put("a/é", b"other")
    assert store.get("a/é") == bytes(range(256)) and store.get("absent") is None
    store.upsert("a/empty", b"")
    store.upsert("b", memoryview(b"abcdef")[::2])
    assert (store.get("a/empty"), store.keys("a/"), store.size("b")) == (b"", ["a/empty", "a/é"], 3)
    for buffer in bytearray(8), torch.zeros(1, dtype=torch.int64):
        assert store.get_into("b", buffer) == 3 and store.get_into("absent", buffer) is None
    assert buffer.item() == int.from_bytes(b"ace", "little")
    store.put("c", b"c")
    assert (store.remove("c"), store.remove("c"), store.remove("b")) == ("removed", "absent", "leased")
    with pytest.raises(ValueError, match="buffer has only 2"):
        store.get_into("b", bytearray(2))
    with pytest.raises(TypeError, match="writable"):
        store.get_into("b", b"1234")
    with pytest.raises(ValueError, match="holds bytes"):
        store.get_tensor("b")
    store.with_pinning().put("large", bytes(40 << 20))
    with pytest.raises(StoreFullError):
        store.put("more", bytes(40 << 20))


def tensors(store):
    for dtype in _DTYPE_NAMES:
        tensor = torch.arange(24).view(2, 3, 4).to(dtype).permute(2, 0, 1)
        store.upsert_tensor("tensor", tensor)
        found = store.get_tensor("tensor")
        assert (found.dtype, found.tolist()) == (dtype, tensor.tolist())
    assert store.put_tensor("empty", torch.zeros(0, 3)) and store.get_tensor("empty").shape == (0, 3)
    assert store.get_tensor("absent") is None

    buffer = bytearray(store.size("tensor"))
    store.get_tensor_into("tensor", buffer).fill_(0)
    assert not any(buffer[64:]) and any(buffer[:64])

    whole = torch.randn(3, 5)
    assert store.put_shards("weights", whole, 2, dim=-1)
    torch.testing.assert_close([store.get_shard("weights", rank) for rank in range(2)], list(whole.chunk(2, -1)))


def replaced_while_read(store):
    store.put_tensor("key", torch.zeros(1))
    size = store.size

    def size_before_an_upsert(key):
        store.size, found = size, size(key)
        store.upsert_tensor(key, torch.ones(100))
        return found

    store.size = size_before_an_upsert
    assert store.get_tensor("key").equal(torch.ones(100))


def versions(store):
    def model():
        return torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3))

    trained, served, loaded = model(), model().to(memory_format=torch.channels_last), model()
    trained(torch.randn(2, 2, 3, 3))
    assert store.await_version("model", timeout=0.01) is None
    threading.Thread(target=store.publish, args=("model", trained.state_dict())).start()
    with store.await_version("model") as version:
        assert store.publish("model", model().state_dict()) == 2 and version.number == 1
        version.get_into(served.state_dict())
        loaded.load_state_dict(version.get_all())
    for each in served, loaded:
        torch.testing.assert_close(each.state_dict(), trained.state_dict(), rtol=0, atol=0)
    assert store.unpublish("model")
    with pytest.raises(TypeError, match="state_dict"):
        store.publish("model", trained)


def coroutines(store):
    async def main():
        key = asyncio.create_task(store.aio.await_key("key"))
        version = asyncio.create_task(store.aio.await_version("model"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(store.aio.await_version("never"), 0.05)
        assert not key.done() and not version.done()
        await asyncio.gather(
            store.aio.put_tensor("key", torch.ones(2)), store.aio.publish("model", {"w": torch.ones(1)})
        )
        assert await key and (await store.aio.get_tensor("key")).tolist() == [1, 1]
        with await version as found:
            assert found.names == ["w"]

    asyncio.run(main())


def with_java(store):
    store.publish("model", {"weight": torch.arange(6.0).view(2, 3).t()})
    muster("run", "-n", 1, PROGRAMS / "ReadsVersion.java", store.addresses)
    assert store.get_tensor("answer").tolist() == [0, 3, 1, 4, 2, 5] and store.get("shape") == b"[3, 2]"


@pytest.mark.parametrize("body", [values, tensors, replaced_while_read, versions, coroutines, with_java])
def test_store(body):
    spawn(with_a_client, 1, body)
