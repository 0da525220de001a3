/** Internal. How this rank joins and leaves a group, and how a group is revoked and resumed. */
@NullMarked
package io.muster.group.membership;

import org.jspecify.annotations.NullMarked;
