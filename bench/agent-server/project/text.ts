const WORDS =
  `the of and to in is that it was for on are as with they at be this from have or by one had not but what all
were when we there can an your which their said if do will each about how up out them then she many some so these would
other into has more her two like him see time could no make than first been its who now people my made over did down only
way find use may water long little very after words called just where most know get through back much before go good new
write our used me man too any day same right look think also around another came come work three word must because does
part even place well such here take why things help put years different away again off went old number great tell men say
small every found still between name should home big give air line set own under read last never us left end along while
might next sound below saw something thought both few those always looked show large often together asked house world
going want school important until form food keep children feet land side without boy once animals life enough took
sometimes four head above kind began almost live page got earth need far hand high year mother light parts country father
let night following picture being study second eyes soon times story boys since white days ever paper hard near sentence
better best across during today others however sure means knew try told young miles sun ways thing whole hear example
heard several change answer room sea against top turned learn point city play toward five using himself usually`.split(
    /\s+/,
  );

/** A kilobyte of common English words in an order that `seed` decides. It compresses about as well as prose. */
export function kilobyte(seed: number): string {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  let text = "";
  while (text.length < 1024) {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    text += `${WORDS[Math.floor((state / 2 ** 32) * WORDS.length)]} `;
  }
  return text.slice(0, 1024);
}
