"""HTML reports and Matplotlib plots. Nothing here is imported until a picture is asked for."""
