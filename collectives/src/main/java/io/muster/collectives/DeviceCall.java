package io.muster.collectives;

import io.muster.core.memory.Device;
import io.muster.core.memory.Marker;
import io.muster.core.memory.Memory;

/**
 * The tensors of a collective on a device.
 *
 * @param inPlace whether the output is the part of the input that this rank would send to itself
 * @param marker what must be passed before they are touched
 */
public record DeviceCall(
    Signature signature,
    Device device,
    Memory input,
    Memory output,
    boolean inPlace,
    Marker marker) {}
