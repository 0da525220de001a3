/**
 * Tensors on NVIDIA GPUs, made by {@link io.muster.gpu.CudaTensors}. The rest implements the {@link
 * io.muster.core.memory.Device} that operations use for them, on JCuda's driver API. Nothing else
 * in Muster touches CUDA.
 *
 * <p>From the top down: {@code CudaDevice} makes workspaces, staging rings and stream events. Those
 * use the streams, kernels and memory of a {@code Gpu}, which calls the driver through its {@code
 * Context}.
 */
@NullMarked
package io.muster.gpu;

import org.jspecify.annotations.NullMarked;
