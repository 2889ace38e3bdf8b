"""The questionnaire's logic: constraints that bind every generator while it draws."""

# A line here (module.Class) adds a constraint to fit, sample, rules and the stored model.
CONSTRAINTS = [
    "formulas.FormulaConstraint",
    "residuals.Residuals",
    "inequalities.Inequalities",
    "structural_zeros.StructuralZeros",
    "written.WrittenRules",
]
