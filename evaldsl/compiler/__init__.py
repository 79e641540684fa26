"""From syntax trees to a Spec and a Plan: names resolved, types checked, expressions compiled. No model is called."""
