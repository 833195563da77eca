"""Small cases that can be checked by hand."""

from streamauc import BinaryAccumulator, ConfusionMatrix

print("Every positive scores above every negative")
acc = BinaryAccumulator().update([1, 0, 1, 0, 0, 1, 0], [0.7, 0.2, 0.9, 0.6, 0.3, 0.8, 0.5])
for threshold in (0.1, 0.2, 0.3, 0.4, 0.65, 0.75, 0.85, 0.95):
    at = acc.confusion(threshold)
    print(f"  threshold {threshold:.2f}: FPR {at.fpr:.2f}, TPR {at.recall:.2f}")
print(f"  AUC {acc.auc()}")

print("40 of 60 positives and 10 of 40 negatives are flagged")
acc = BinaryAccumulator()
acc.update([1] * 60, [1] * 40 + [0] * 20)
acc.update([0] * 40, [1] * 10 + [0] * 30)
at = acc.confusion(0.5)
print(f"  TP {at.tp}, FP {at.fp}, FN {at.fn}, TN {at.tn}")
print(f"  accuracy {at.accuracy:.3f}, precision {at.precision:.3f}, recall {at.recall:.3f}")

print("Of four (positive, negative) pairs, three are in order and one is tied")
acc = BinaryAccumulator().update([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8])
print(f"  AUC {acc.auc()} = 3.5 / 4")

print("Actual AAABBBCCC, predicted AABBACCBB: each class against the rest")
matrix = ConfusionMatrix().update(list("AAABBBCCC"), list("AABBACCBB"))
for name in matrix.classes:
    at = matrix.confusion(name)
    print(f"  {name}: TP {at.tp}, FP {at.fp}, FN {at.fn}, TN {at.tn}")

print("Hanley and McNeil (1982): patients by rating, from 1 to 5")
acc = BinaryAccumulator(pos_label="abnormal")
for status, patients in [("normal", [33, 6, 6, 11, 2]), ("abnormal", [3, 2, 2, 11, 33])]:
    acc.update([status] * 5, [1, 2, 3, 4, 5], sample_weight=patients)
print(f"  AUC {acc.auc():.3f}")
