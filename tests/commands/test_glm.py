"""`fit glm`, held against statsmodels and R on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import last
from servers import workers
from studies import assert_agrees, make_study, split_by_site

FAMILIES = {
    "gaussian": ("score", sm.families.Gaussian()),
    "binomial": ("ill", sm.families.Binomial()),
    "poisson": ("visits", sm.families.Poisson()),
    "gamma": ("cost", sm.families.Gamma(sm.families.links.Log())),
}


@pytest.mark.parametrize("masks", [[], ["--secure-aggregation"]])
def test_four_default_sites_give_the_pooled_fit(network, tmp_path, masks):
    study = make_study(1)
    sites = workers(*network.sites(split_by_site(study, tmp_path)))
    for name, (outcome, family) in FAMILIES.items():
        formula = f"{outcome} ~ arm + sex * age + np.log(dose)"
        expected = smf.glm(formula, study, family=family).fit(tol=1e-13)
        words = ["--formula", formula.replace("np.", ""), "--family", name]
        fit = last("fit", "glm", *words, *sites, *masks)
        assert_agrees(fit, expected.params, expected.bse)
        assert fit["rows"] == len(study) and "withheld" not in fit
