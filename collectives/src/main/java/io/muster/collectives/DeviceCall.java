package io.muster.collectives;

import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StreamEvent;

/**
 * The tensors of a collective on a device.
 *
 * @param slots how many slots the group has. Buffers are sized by that, so that a death changes
 *     none.
 * @param inPlace whether the output is the part of the input that this rank would send to itself
 * @param readyEvent what the device must have passed before the tensors are touched
 */
public record DeviceCall(
    Signature signature,
    DeviceWorkspace workspace,
    int slots,
    Memory input,
    Memory output,
    boolean inPlace,
    StreamEvent readyEvent) {}
