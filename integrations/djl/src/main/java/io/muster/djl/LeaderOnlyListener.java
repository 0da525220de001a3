package io.muster.djl;

import ai.djl.training.Trainer;
import ai.djl.training.listener.EpochTrainingListener;
import ai.djl.training.listener.LoggingTrainingListener;
import ai.djl.training.listener.MemoryTrainingListener;
import ai.djl.training.listener.SaveModelTrainingListener;
import ai.djl.training.listener.TimeMeasureTrainingListener;
import ai.djl.training.listener.TrainingListener;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Wraps one of DJL's listeners that print or save, so that it is called only on the rank that is
 * the leader at that moment.
 */
final class LeaderOnlyListener implements TrainingListener {
  private final TrainingListener listener;
  private final BooleanSupplier leads;

  /** The listener's count of epochs, if it has one. It is kept current while another rank leads. */
  private final @Nullable PrivateField<Integer> epochs;

  private LeaderOnlyListener(TrainingListener listener, BooleanSupplier leads) {
    this.listener = listener;
    this.leads = leads;
    epochs = epochCountOf(listener);
  }

  /** Returns the field in which one of DJL's listeners counts epochs, or null if it has none. */
  static @Nullable PrivateField<Integer> epochCountOf(TrainingListener listener) {
    return switch (listener) {
      case LeaderOnlyListener wrapper -> wrapper.epochs;
      case EpochTrainingListener _ ->
          PrivateField.of(listener, EpochTrainingListener.class, "numEpochs");
      case LoggingTrainingListener _ ->
          PrivateField.of(listener, LoggingTrainingListener.class, "numEpochs");
      case SaveModelTrainingListener _ ->
          PrivateField.of(listener, SaveModelTrainingListener.class, "epoch");
      default -> null;
    };
  }

  /** Wraps a listener that prints or saves, and returns any other listener as it is. */
  static TrainingListener wrap(TrainingListener listener, BooleanSupplier leads) {
    boolean printsOrSaves =
        listener instanceof LoggingTrainingListener
            || listener instanceof SaveModelTrainingListener
            || listener instanceof MemoryTrainingListener
            || listener instanceof TimeMeasureTrainingListener;
    return printsOrSaves ? new LeaderOnlyListener(listener, leads) : listener;
  }

  private void ifLeading(Runnable call) {
    if (leads.getAsBoolean()) {
      call.run();
    }
  }

  @Override
  public void onEpoch(Trainer trainer) {
    if (leads.getAsBoolean()) {
      listener.onEpoch(trainer);
    } else if (epochs != null) {
      epochs.set(epochs.get() + 1);
    }
  }

  @Override
  public void onTrainingBatch(Trainer trainer, BatchData batch) {
    ifLeading(() -> listener.onTrainingBatch(trainer, batch));
  }

  @Override
  public void onValidationBatch(Trainer trainer, BatchData batch) {
    ifLeading(() -> listener.onValidationBatch(trainer, batch));
  }

  @Override
  public void onTrainingBegin(Trainer trainer) {
    ifLeading(() -> listener.onTrainingBegin(trainer));
  }

  @Override
  public void onTrainingEnd(Trainer trainer) {
    ifLeading(() -> listener.onTrainingEnd(trainer));
  }
}
