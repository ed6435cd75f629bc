from toolsift.cli import main

main(prog_name="toolsift")
