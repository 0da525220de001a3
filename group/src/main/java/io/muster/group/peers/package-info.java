/** Internal. The data links to the members, and the lanes that each group has on them. */
@NullMarked
package io.muster.group.peers;

import org.jspecify.annotations.NullMarked;
