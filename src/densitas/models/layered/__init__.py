"""An exact core, explained columns and weights as one law, and the integration that its queries need."""
