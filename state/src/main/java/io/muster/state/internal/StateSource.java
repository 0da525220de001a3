package io.muster.state.internal;

import java.util.List;

/** The state that all ranks of a job hold alike. */
public interface StateSource {
  /** Returns the variables that exist now, in an order that is the same on every rank. */
  List<Variable> variables();

  /**
   * Returns the variables that this rank would have if it took another's state. Some, such as an
   * optimizer's moments, exist only once they are used, and are made when they are written. It
   * changes nothing.
   */
  default List<Variable> variablesToTake(List<TensorSpec> theirs) {
    return variables();
  }

  /**
   * Is called when another's state has been written. It drops the variables that this state lacks.
   */
  default void onTaken(List<TensorSpec> theirs) {}

  /** Returns what it is called in messages. */
  default String noun() {
    return "state";
  }

  /**
   * Returns a sentence on whatever else must be alike for ranks to work together. It is compared as
   * text.
   */
  default String settings() {
    return "";
  }

  /** Returns what a joiner must be told beside the variables. It is not part of a checkpoint. */
  default byte[] handoverNote() {
    return new byte[0];
  }

  default void onHandoverNote(byte[] note) {}
}
