/** Process groups. Start at {@link io.muster.ProcessGroup}. */
@NullMarked
package io.muster;

import org.jspecify.annotations.NullMarked;
