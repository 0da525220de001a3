/**
 * Internal. Reads and writes safetensors files, and knows nothing of the store.
 *
 * <p>Such a file has the length of its header in 8 bytes, the header, and the tensors' elements end
 * to end, all little-endian. The header is a JSON object with the dtype, shape and offsets of each
 * tensor, and perhaps a map of strings under {@code __metadata__}.
 */
@NullMarked
package io.muster.formats.safetensors;

import org.jspecify.annotations.NullMarked;
