package io.muster.store.cluster;

import io.muster.store.index.CommandType;
import io.muster.store.index.IndexReply;
import io.muster.store.index.IndexRequest;
import io.muster.store.index.Notices;
import io.muster.store.index.Topic;
import io.muster.store.net.Timeouts;
import io.muster.transport.wire.Decoder;
import java.nio.charset.StandardCharsets;
import java.util.List;

/**
 * One request of a client, and the rules for whether this node may answer it.
 *
 * @param store the id of the store that the client expects, or zero for any
 */
record ClientRequest(Incarnation node, Discovery discovery, long store, long client) {
  IndexReply answer(IndexRequest kind, Decoder in) {
    IndexView view = node.membership.view();
    if (view.isNone() || node.membership.isEnded()) {
      return new IndexReply(IndexReply.Status.REFUSED, 0, discovery.knownMembers(), new byte[0]);
    }
    if (store != 0 && store != view.store()) {
      return refusal("");
    }
    return switch (kind) {
      case COMMAND -> command(new IndexReplica.Submission(in.getBytes(Integer.MAX_VALUE)));
      case WATCH -> watch(Topic.decode(in));
      default -> poll();
    };
  }

  private IndexReply reply(IndexReply.Status status, byte[] body) {
    IndexView view = node.membership.view();
    return new IndexReply(status, view.store(), view.addresses(), body);
  }

  private IndexReply refusal(String reason) {
    return reply(IndexReply.Status.REFUSED, reason.getBytes(StandardCharsets.UTF_8));
  }

  private boolean isLeading() {
    return node.membership.viewIfLeading() != null;
  }

  private IndexReply command(IndexReplica.Submission submission) {
    CommandType.Access access = submission.command.type().access;
    String rivalry = discovery.rivalry();
    if (rivalry != null && access == CommandType.Access.WRITE) {
      return refusal(rivalry);
    }
    if (isLeading()) {
      IndexReply.Status status = node.replica.submit(submission);
      return reply(
          status,
          status == IndexReply.Status.ANSWERED
              ? submission.answer
              : node.whyUnavailable().getBytes(StandardCharsets.UTF_8));
    }
    return access == CommandType.Access.READ && node.isReadOnly()
        ? reply(
            IndexReply.Status.READ_ONLY,
            node.replica.locked(state -> state.read(submission.command)))
        : refusal(node.whyUnavailable());
  }

  private IndexReply watch(Topic topic) {
    if (isLeading()) {
      node.watches.watch(client, topic);
      return reply(IndexReply.Status.ANSWERED, new byte[0]);
    }
    return node.isReadOnly()
        ? reply(IndexReply.Status.READ_ONLY, new byte[0])
        : refusal(node.whyUnavailable());
  }

  private IndexReply poll() {
    if (!isLeading()) {
      return refusal(node.whyUnavailable());
    }
    List<Topic> topics = node.watches.poll(client, Timeouts.PROBE);
    Notices notices = new Notices(node.membership.self().id(), node.replica.nodesHash(), topics);
    return reply(IndexReply.Status.ANSWERED, notices.encode().toByteArray());
  }
}
