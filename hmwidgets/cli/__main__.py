from hmwidgets.cli import main

main(prog_name="hmw")
