package io.muster.collectives;

import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StreamEvent;

/**
 * The tensors of a collective on a device.
 *
 * @param slots those of the group, by which buffers are sized, so that a death changes none
 * @param inPlace whether the output is the part of the input that this rank would send to itself
 * @param readyEvent what must be passed before they are touched
 */
public record DeviceCall(
    Signature signature,
    DeviceWorkspace workspace,
    int slots,
    Memory input,
    Memory output,
    boolean inPlace,
    StreamEvent readyEvent) {}
