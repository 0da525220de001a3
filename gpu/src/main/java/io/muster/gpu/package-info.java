/**
 * Tensors on NVIDIA GPUs, made by {@link io.muster.gpu.CudaTensors}. The rest is the {@link
 * io.muster.core.memory.Device} that operations use for them, on JCuda's driver API. Nothing else
 * in Muster touches CUDA.
 */
@NullMarked
package io.muster.gpu;

import org.jspecify.annotations.NullMarked;
