#pragma once

#include <span>
#include <string>
#include <vector>

#include "nodediff/result.h"

// Diagnoses and notes are a code with parameters. remarks.cpp has the words for each, which no code reads.

namespace nodediff {

enum class Code {
  // What is wrong.
  Mismatch,
  Reported,
  Failed,
  Unsteady,
  InItem,
  OwnFile,
  AfterEarlierRuns,
  InputOverwritten,
  Unloadable,
  AllZeros,
  PastHalf,
  Overflow,
  NanForNumber,
  NumberForNan,
  FiniteForInfinite,
  Scaled,
  Offset,
  Transposed,
  ChannelsLast,
  Shifted,
  Biased,
  Noisy,
  FiniteToo,
  NarrowArithmetic,
  OverflowsType,
  PoorRanges,
  Clipped,
  BeyondLoss,
  CopyIsRight,
  WrongScale,
  DroppedBias,
  DroppedNode,
  ZeroedConstant,
  ClampedConstant,
  SaturatedBias,
  ChangedConstant,
  TransposedConstant,
  LowAgreement,
  OptimiserPass,
  InvalidCopy,
  RefusedCopy,
  ChangedShape,
  OtherToken,
  OnOwnCache,
  FoldedConstant,
  InTraining,
  ExportFails,
  FixedInput,
  SwappedInputs,
  SwappedOutputs,
  LeftOpen,
  RandomExport,
  NarrowerExport,
  OnlyCompiled,
  OnlyInExport,
  InCalls,
  FoldedWith,
  AfterDecision,
  RightOnFirstInputs,
  Frozen,
  NotInWholeModel,
  // Where.
  SingleElement,
  InBatchItem,
  InChannel,
  AtIndex,
  InTail,
  InRowTails,
  AtBorder,
  // Why a difference is benign.
  OpenOrder,
  Random,
  Tie,
  OtherResult,
  OpenNan,
  LongSum,
  UnsettledShape,
  Printed,
  FixedPoint,
  LateBias,
  SplitSum,
  Winograd,
  Strassen,
  DistributedScale,
  RangeEnds,
  UnroundedAddend,
  UnshiftedExponent,
  ClampedExponent,
  PolynomialErf,
  NarrowIntegers,
  // Notes on a candidate.
  CarriedWider,
  TiesTogether,
  ShapesTogether,
  BranchNotRun,
  CutShort,
  SliceRefused,
  ShapesFolded,
  Coverage,
  ByDefault,
  GeneratedInputs,
  FixedTolerance,
  Accepted,
  OutputMismatch,
  Drift,
  DriftFlipsChoice,
  DriftAmplified,
  CoarseOutputs,
  Renamed,
  PairedByValue,
  FixedDimension,
  TrainingMode,
  ClippedTensor,
  KeepPrecise,
  EvenLoss,
  LossInWeights,
  LossInWholeWeights,
  LossInRanges,
  LossInClipping,
  OutputNoise,
  HighOutputNoise,
};

Remark remark(Code code, std::vector<std::string> parameters = {});
bool is(const Remark& remark, Code code);
/// The first with this code, or null.
const Remark* find_remark(std::span<const Remark> remarks, Code code);
/// As a note on a candidate, it belongs among the warnings.
bool is_warning(const Remark& remark);

std::string words_of(const Remark& remark);
/// Sets a finding's diagnoses, and its hint to match.
void set_diagnoses(Finding& finding, std::vector<Remark> diagnoses);
/// These add one, as a frame around the others or as an afterthought.
void lead_with(Finding& finding, Remark diagnosis);
void end_with(Finding& finding, Remark diagnosis);

}  // namespace nodediff
