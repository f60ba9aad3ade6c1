from django import forms


class BudgetForm(forms.Form):
    monthly_budget = forms.FloatField(
        required=False,
        min_value=0,
        max_value=1e9,
        help_text="US dollars for each calendar month. Runs pause before they would pass it. Empty for none.",
    )
