/**
 * Internal. Authenticated, blocking connections between the store's processes, and the timeouts and
 * retries that go with them. The index and the data path both use them.
 */
@NullMarked
package io.muster.store.net;

import org.jspecify.annotations.NullMarked;
